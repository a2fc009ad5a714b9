"""Re-creating a Job, since its template cannot change."""

from scheduling.controllers.ownership import Workload
from scheduling.diagnosis.commands import live_field, patching, re_created
from scheduling.diagnosis.fixes.templates import TemplateChange, nested, trimmed_patch
from scheduling.kube.manifest import Manifest, Resource, section

_JOB_LABELS = tuple(prefix + name for prefix in ("", "batch.kubernetes.io/") for name in ("controller-uid", "job-name"))


def re_creating_job(workload: Workload, name: str, job: Resource | None, spec_patch: Manifest) -> list[str]:
    """Returns the commands. `job` is None if the input lacks it."""
    return _keeping_forbid(workload, name, re_created("Job", workload.ref.namespace, name, _fresh_job(job, spec_patch)))


def job_change(workload: Workload, job: Resource, spec_patch: Manifest) -> TemplateChange:
    """Edits the template of a Job that has done no work, and that of its CronJob if it has one."""
    ref, patch = workload.ref, nested(workload.ref.kind, spec_patch)
    commands = [patching(ref.kind, ref.namespace, ref.name, patch)] if ref.kind == "CronJob" else []
    commands += re_creating_job(workload, job.name, job, spec_patch)
    disruption = f"Job {job.name} is re-created from a saved copy, since its template cannot change"
    return TemplateChange(patch, trimmed_patch(job, spec_patch), commands, disruption, False)


def _fresh_job(job: Resource | None, spec_patch: Manifest) -> Manifest:
    """Takes off the selector and labels that the API server generated. A manual selector stays."""
    labels = section(job.spec, "selector", "matchLabels") if job else {}
    is_manual = job and "selector" in job.spec and labels.keys().isdisjoint(_JOB_LABELS[::2])
    if is_manual:
        return nested("Job", spec_patch)
    unlabelled = {"metadata": {"labels": dict.fromkeys(_JOB_LABELS)}}
    return unlabelled | {"spec": {"selector": None, "template": unlabelled | {"spec": spec_patch}}}


def _keeping_forbid(workload: Workload, job: str, commands: list[str]) -> list[str]:
    """Tells a CronJob of its Job's new uid, or it would start a second one beside it, or none ever again."""
    cron_job = workload.resource
    if cron_job is None or cron_job.spec.get("concurrencyPolicy") != "Forbid":
        return commands
    target = cron_job.kind, cron_job.namespace, cron_job.name
    active = {"apiVersion": "batch/v1", "kind": "Job", "namespace": cron_job.namespace, "name": job, "uid": "\0"}
    naming = patching(*target, {"status": {"active": [active]}}, "--subresource=status", "--type=merge")
    commands = [
        *commands,
        naming.replace(r"\u0000", f"'{live_field('Job', cron_job.namespace, job, '.metadata.uid')}'"),
    ]
    if cron_job.spec.get("suspend"):
        return commands
    return [patching(*target, {"spec": {"suspend": True}}), *commands, patching(*target, {"spec": {"suspend": False}})]
