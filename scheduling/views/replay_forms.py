"""The forms of replays and of the timeline. Times are in UTC."""

from typing import Any

from django import forms

from scheduling.engine.seeded_random import MAX_SEED, MIN_SEED
from scheduling.profiles import ALGORITHMS
from scheduling.services.profiles import current_versions
from scheduling.services.replaying.options import DEFAULT_PROFILE, Variation


class TimeField(forms.DateTimeField):
    def __init__(self, **options: Any) -> None:
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")
        super().__init__(required=False, widget=widget, **options)


class SpanForm(forms.Form):
    since = TimeField(label="From (UTC)")
    until = TimeField(label="To (UTC)")


class VariationForm(forms.Form):
    profile = forms.ChoiceField(required=False)
    algorithm = forms.ChoiceField(required=False)
    kube_version = forms.CharField(label="Release", required=False, max_length=32)
    seed = forms.IntegerField(required=False, min_value=MIN_SEED, max_value=MAX_SEED)

    def __init__(self, *arguments: Any, unchanged: str, **options: Any) -> None:
        """`unchanged` says what an empty field means."""
        super().__init__(*arguments, **options)
        stored = current_versions().order_by("profile__name").values_list("profile__name", "profile__name")
        for name, choices in (
            ("profile", [(DEFAULT_PROFILE, "kube-scheduler's default"), *stored]),
            ("algorithm", list(zip(ALGORITHMS, ALGORITHMS, strict=True))),
        ):
            self.fields[name].choices = [("", unchanged), *choices]  # type: ignore[attr-defined]
        for name in ("kube_version", "seed"):
            self.fields[name].widget.attrs["placeholder"] = unchanged

    @property
    def variation(self) -> Variation:
        return Variation(**{name: self.cleaned_data[name] for name in VariationForm.base_fields})


class ReplayForm(VariationForm):
    moment = TimeField(label="Against another moment (UTC)")


class WindowForm(VariationForm, SpanForm):
    pass
