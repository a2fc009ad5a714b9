"""What a watched pod takes to store, and how quick the pages are over a long history.

python -m benchmarks.history [--nodes 1000] [--pods 6000] [--history 1000000] [--jobs 0]

Pods come at 10 a second, on a clock of the benchmark's own, and all that follows is the real thing: the recorder, the
surveys, the archive and the database (SQLite, or $SCHEDVIZ_DATABASE_URL). The long history is made of copies.
"""

import argparse
import random
import secrets
import statistics
import tempfile
import time
from datetime import timedelta

from benchmarks.measures import print_table
from schedviz import startup

PER_SECOND, WORKLOADS = 10, 300
VERSIONS = ("from_revision", "to_revision")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=6000, help="that are recorded, from creation to deletion")
    parser.add_argument("--history", type=int, default=1_000_000, help="pods, by copying")
    parser.add_argument("--jobs", type=float, default=0, help="the share of the pods that each have a Job of their own")
    parser.add_argument("--data-dir", help="to keep the database")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        startup.load_django(argparse.Namespace(data_dir=args.data_dir or folder))
        startup.migrate()
        churn = record(args.nodes, args.pods, args.jobs)
        lengthen(churn.cluster, args.history // args.pods - 1)
        print_table(("Page", "First, ms of CPU", "Then"), page_times(churn))


def record(nodes, pods, jobs):
    from scheduling.services.retention.footprint import stored_bytes
    from scheduling.services.watching.archiver import Archiver
    from tests.watching.churn import Churn

    began = time.time() - pods / PER_SECOND - 200
    churn = Churn(f"benchmark-{secrets.token_hex(4)}", nodes, WORKLOADS, began, standing=30 * nodes)
    archiver = Archiver(churn.cluster)
    churn.after_survey = lambda: archiver.archive(churn.cluster.revision, is_quiet=False)
    churn.wait(10)
    before = database_bytes(), stored_bytes(churn.cluster)
    churn.run(pods, PER_SECOND, jobs)
    churn.finish()
    archiver.finish()
    after = database_bytes(), stored_bytes(churn.cluster)
    each = [round((end - start) / pods) for start, end in zip(before, after, strict=True)]
    print_table(("Pods", "Share of Jobs", "Bytes a pod, in the database", "As retention counts"), [(pods, jobs, *each)])
    return churn


def database_bytes():
    from django.db import connection

    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        else:  # whose files keep the space of removed rows for new ones, which is a constant and no cost of a pod
            cursor.execute("VACUUM FULL")
            cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0]


def lengthen(cluster, copies):
    """Puts that many copies of the recorded stretch before it, with other names."""
    from django.db import transaction
    from django.db.models import F, Max, Min

    from scheduling import models
    from scheduling.services.archive.writing import ARCHIVED

    cluster.refresh_from_db()
    own, stretch = {"cluster": cluster}, cluster.revision
    times = models.Revision.objects.filter(**own).aggregate(first=Min("at"), last=Max("at"))
    lasts, shift = times["last"] - times["first"], copies * stretch
    ids = max(model.objects.aggregate(id=Max("id"))["id"] or 0 for model in (*ARCHIVED, models.Revision))
    blocks = list(models.ArchiveBlock.objects.filter(**own))
    plain = {model: list(model.objects.filter(**own)) for model in (models.Revision, models.Backlog)}
    with transaction.atomic():
        for model in (models.ArchiveBlock, *plain):
            model.objects.filter(**own).delete()
        for model in models.history.Version.__subclasses__():
            model.objects.filter(**own, from_revision__gt=1).update(from_revision=F("from_revision") + shift)
            model.objects.filter(**own, to_revision__lte=stretch).update(to_revision=F("to_revision") + shift)
        models.StoredAttempt.objects.filter(**own).update(revision=F("revision") + shift)
        for model in ARCHIVED:
            model.objects.filter(**own).update(id=F("id") + (copies + 1) * ids)
        for copy in range(copies + 1):
            moved = copy * stretch, copy * ids, (copies - copy) * lasts
            models.ArchiveBlock.objects.bulk_create(moved_block(block, *moved) for block in blocks)
            copy_rows(plain, moved[0], moved[2])
        cluster.revision, cluster.history_from = stretch + shift, times["first"] - copies * lasts
        cluster.save(update_fields=["revision", "history_from"])


def moved_block(stored, revisions, ids, earlier):
    from scheduling.models import Revision
    from scheduling.services.archive.blocks import Block, block_of
    from scheduling.services.archive.thinning import deleted_in
    from scheduling.services.archive.writing import ARCHIVED

    (model,) = (each for each in (*ARCHIVED, Revision) if each._meta.model_name == stored.table)
    block = Block(stored.data)
    columns = block.only(model, range(len(block["id"])))
    shifts = {"id": ids, "at": -earlier // timedelta(microseconds=1)} | dict.fromkeys(
        (*VERSIONS, "revision", "number"), revisions
    )
    columns |= {name: [value + by for value in columns[name]] for name, by in shifts.items() if name in columns}
    deleted = deleted_in(stored)
    if earlier and "shape__digest" in columns:
        letters = "bcdfghjklmnpqrstvwxz2456789"
        other = str.maketrans(letters, "".join(random.Random(revisions).sample(letters, len(letters))))
        columns["name"], deleted = (
            [each[:-5] + each[-5:].translate(other) for each in some] for some in (columns["name"], deleted)
        )
    return block_of(model, columns, deleted)


def copy_rows(rows_by_model, revisions, earlier):
    from scheduling.services import bulk

    for model, rows in rows_by_model.items():
        fields = [field.attname for field in model._meta.concrete_fields if field.attname != "id"]

        def value(row, name):
            found = getattr(row, name)
            if name in ("at", "recorded_at"):
                return bulk.time_value(found - earlier)
            if name in ("changes", "counts"):
                return bulk.json_text(found)
            return found + revisions if name in ("number", "revision") else found

        bulk.insert(model, fields, [[value(row, name) for name in fields] for row in rows])


def page_times(churn):
    from django.test import Client

    client, name = Client(headers={"host": "127.0.0.1"}), churn.cluster.name
    page, api, middle = f"/clusters/{name}/", f"/api/v1/clusters/{name}/", churn.cluster.revision // 2
    pod, early = churn.made[len(churn.made) // 2], churn.cluster.history_from + timedelta(seconds=60)
    old = client.get(f"/api/v1/attempts/?cluster={name}&until={early:%FT%TZ}").json()["results"][0]["id"]
    app = "ReplicaSet/{namespace}/{name}".format_map(churn.apps[14]["metadata"])
    for path in (
        *(page + rest for rest in ("", "?window=7d", f"?at={middle}", "timeline/", "pods/", f"pods/?at={middle}")),
        *(f"{page}search/?q={text}" for text in ("app-14", "e", pod.partition("/")[2], "nothing")),
        *(f"{page}attempts/{rest}" for rest in ("", "?outcome=unschedulable", "?q=nothing", "?sort=pod")),
        *(f"{page}pods/{pod}/", f"{page}workloads/{app}/", f"/attempts/{old}/"),
        *(f"{api}triage/", f"{api}report/", f"/api/v1/attempts/?pod={pod}", "/metrics"),
    ):
        samples = []
        for _ in range(6):
            started = time.process_time()
            response = client.get(path)
            assert response.status_code == 200, (path, response.status_code)
            samples.append(1000 * (time.process_time() - started))
        yield path.replace(name, "NAME"), round(samples[0]), round(statistics.median(samples[1:]))


if __name__ == "__main__":
    main()
