"""The one form of the What-if page. It has the fields of every question, and reads those of the chosen one."""

from collections.abc import Iterator
from typing import Any

from django import forms

from scheduling.autoscale.limits import Limits
from scheduling.controllers.cluster import MAX_PODS
from scheduling.controllers.node_cloning import MAX_NODES
from scheduling.kube.errors import InputError
from scheduling.plans.scale_down import DEFAULT_MAX_MOVES
from scheduling.plans.wanted import MOST_GPUS, MOST_PODS
from scheduling.views.questions import QUESTIONS, QuestionKind
from scheduling.views.replay_forms import MomentField, VariationForm
from scheduling.whatif.capacity import DEFAULT_LIMIT
from scheduling.whatif.changes import ACTIONS, MAX_CHANGES, Change

_GROUPS_EXAMPLE = "groups:\n- name: general\n  minSize: 2\n  maxSize: 20\n  pricePerHour: 0.19"


def _code(label: str, help_text: str, placeholder: str = "") -> forms.CharField:
    area = forms.Textarea({"rows": 5, "class": "mono", "spellcheck": "false", "placeholder": placeholder})
    return forms.CharField(label=label, required=False, strip=False, widget=area, help_text=help_text)


def _text(label: str, placeholder: str, suggestions: str = "", longest: int = 360, help_text: str = "") -> forms.Field:
    box = forms.TextInput({"placeholder": placeholder} | ({"list": suggestions} if suggestions else {}))
    return forms.CharField(label=label, required=False, max_length=longest, widget=box, help_text=help_text)


def _number(label: str, least: int, most: int, empty: object = "", help_text: str = "") -> forms.Field:
    """`empty` says what the field means when it is left empty."""
    box = forms.NumberInput({"placeholder": empty})
    return forms.IntegerField(
        label=label, required=False, min_value=least, max_value=most, widget=box, help_text=help_text
    )


class ChangeForm(forms.Form):
    action = forms.ChoiceField(label="Change", choices=[(name, each.title) for name, each in ACTIONS.items()])
    target = forms.CharField(required=False, max_length=10_000, widget=forms.TextInput({"autocomplete": "off"}))
    value = forms.CharField(required=False, max_length=2000, widget=forms.TextInput({"autocomplete": "off"}))

    def has_changed(self) -> bool:
        """Returns whether the row has a target or a value. One that has neither is ignored, whatever its action."""
        return bool(self["target"].data or self["value"].data)

    def clean(self) -> dict[str, Any]:
        if self.has_changed() and not self.errors:
            try:
                self.cleaned_data["change"] = Change(**self.cleaned_data).checked()
            except InputError as error:
                raise forms.ValidationError(str(error)) from None
        return self.cleaned_data


ChangeRows = forms.formset_factory(
    ChangeForm, extra=1, max_num=MAX_CHANGES, absolute_max=MAX_CHANGES + 1, validate_max=True
)


class QuestionForm(VariationForm):
    question = forms.ChoiceField(required=False, choices=[(name, each.title) for name, each in QUESTIONS.items()])
    at = MomentField(label="Moment", empty="The latest")
    manifests = _code("Manifests", "YAML or JSON that is not applied yet, such as the output of helm template.")

    pod = _text("Pod", "namespace/name", longest=320)
    workload = _text("Or workload", "deployment/namespace/name", "WORKLOAD")
    limit = _number("Stop at", 1, MAX_PODS, DEFAULT_LIMIT)
    gpus = _number("Or GPUs on one node", 1, MOST_GPUS)
    resource = _text("Of resource", "The cluster's only kind")
    count = _number("Room for how many", 1, MOST_PODS, "All that wait, or one")
    nodes = _text("Pool or nodes", "A node group, names, or disk=ssd", "NODES", 10_000)
    surge = _number("Surge", 0, MAX_NODES, 1, "New nodes at a time. With 0, each old one goes first.")
    max_moves = _number("Most pods to move", 0, MAX_PODS, DEFAULT_MAX_MOVES)
    expanders = _text("Expanders", "The release's default", "EXPANDER", 200, "One, or a chain with commas.")
    max_nodes_total = _number("Most nodes in all", 0, 10**9, "No limit")
    cores_total = _number("Most cores", 0, 10**9, "No limit")
    memory_total = _number("Most memory, in GiB", 0, 10**9, "No limit")
    max_nodes_per_scaleup = _number("Most nodes in one step", 0, 10**9, Limits().max_nodes_per_scaleup)
    delete_emptydir_data = forms.BooleanField(label="Drain with --delete-emptydir-data", required=False)
    delete_local_data = forms.BooleanField(label="Give up data in emptyDir and hostPath volumes", required=False)
    node_groups = _code(
        "Node groups",
        "Sizes, prices, and templates for groups at size zero. Without this, groups are found in the cluster.",
        _GROUPS_EXAMPLE,
    )

    def __init__(self, data: Any, *, opened_as: QuestionKind, initial: dict[str, Any]) -> None:
        """`opened_as` is the question of the page's address. It holds unless the data names another."""
        super().__init__(data, initial=initial, unchanged="The cluster's own")
        self.chosen = QUESTIONS.get(data.get("question", ""), opened_as) if data is not None else opened_as
        self.rows = ChangeRows(data, initial=initial.get("changes"), prefix="change")
        self.fields["seed"].widget.attrs["placeholder"] = 0
        for field, _ in self.own_fields():
            field.field.disabled = field.name not in self.chosen.fields

    def own_fields(self) -> Iterator[tuple[forms.BoundField, list[str]]]:
        """Yields each field that only some questions take, with the names of those."""
        for field in self:
            if takers := [name for name, question in QUESTIONS.items() if field.name in question.fields]:
                yield field, takers

    def is_valid(self) -> bool:
        return super().is_valid() and self.rows.is_valid()

    def arguments(self) -> dict[str, Any]:
        """Returns what the chosen question's `submit` takes. A number that is left empty keeps its default."""
        names = ("manifests", *VariationForm.base_fields, *self.chosen.fields)
        given = {name: self.cleaned_data[name] for name in names if self.cleaned_data[name] is not None}
        return given | {"changes": [row["change"] for row in self.rows.cleaned_data if "change" in row]}
