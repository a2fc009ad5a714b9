"""The fields for a moment and for another scheduler, and the forms of replays and of the timeline."""

from typing import Any

from django import forms

from scheduling.engine.seeded_random import MAX_SEED, MIN_SEED
from scheduling.kube.errors import InputError
from scheduling.profiles import ALGORITHMS
from scheduling.services.profiles import DEFAULT_PROFILE, current_versions
from scheduling.services.replaying.options import Moment, Variation, parse_moment


class TimeField(forms.DateTimeField):
    def __init__(self, **options: Any) -> None:
        widget = forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S")
        super().__init__(required=False, widget=widget, **options)


class MomentField(forms.Field):
    """A revision's number or a time. Several revisions can share a time, so only a number names each of them."""

    def __init__(self, *, label: str, empty: str) -> None:
        box = forms.TextInput({"placeholder": empty, "title": "Such as 30, or 2026-01-31 03:15"})
        super().__init__(label=label, required=False, widget=box, help_text="A revision, or a time in UTC.")

    def to_python(self, value: Any) -> Moment:
        try:
            return parse_moment(text) if (text := str(value or "").strip()) else None
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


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
        stored = dict(current_versions().order_by("profile__name").values_list("profile__name", "profile__name"))
        if (earlier := self.initial.get("profile")) and earlier not in (DEFAULT_PROFILE, *stored):
            stored[earlier] = f"{earlier} (deleted)"  # or another would take its place unnoticed
        for name, choices in (
            ("profile", [(DEFAULT_PROFILE, "kube-scheduler's default"), *stored.items()]),
            ("algorithm", list(zip(ALGORITHMS, ALGORITHMS, strict=True))),
        ):
            self.fields[name].choices = [("", unchanged), *choices]  # type: ignore[attr-defined]
        for name in ("kube_version", "seed"):
            self.fields[name].widget.attrs["placeholder"] = unchanged

    @property
    def variation(self) -> Variation:
        return Variation(**{name: self.cleaned_data[name] for name in VariationForm.base_fields})


class ReplayForm(VariationForm):
    moment = MomentField(label="Against another moment", empty="As recorded")


class StateForm(forms.Form):
    anonymize = forms.BooleanField(
        label="Replace names",
        required=False,
        initial=True,
        help_text="Namespaces, pods, nodes, owners, labels, taints, images, volumes and devices all get stand-ins. "
        "Amounts, times and Kubernetes' own words stay.",
    )


class WindowForm(VariationForm, SpanForm):
    pass
