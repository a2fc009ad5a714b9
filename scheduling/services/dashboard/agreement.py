"""How often each cluster's scheduler and the engine agree, for all clusters in one query."""

from django.db.models import Avg, Case, OuterRef, Subquery, When
from django.db.models.functions import Coalesce

from scheduling.models import Cluster, StoredAttempt
from scheduling.services.watching.status import _NEWEST_ATTEMPTS


def agreement_rates() -> dict[str, float]:
    """The `rate` of `agreement_of`, by the name of each cluster that has observed attempts."""
    observed = StoredAttempt.objects.filter(origin=StoredAttempt.Origin.OBSERVED)
    newest_first = observed.filter(cluster=OuterRef(OuterRef("id"))).order_by("-id").values("id")
    too_old = Coalesce(Subquery(newest_first[_NEWEST_ATTEMPTS : _NEWEST_ATTEMPTS + 1]), 0)
    counted = observed.filter(cluster=OuterRef("id"), id__gt=too_old).values("cluster")
    share = counted.annotate(share=Avg(Case(When(agreement__in=("agrees", "tied"), then=1.0), default=0.0)))
    rates = Cluster.objects.annotate(rate=Subquery(share.values("share"))).values_list("name", "rate")
    return {name: rate for name, rate in rates if rate is not None}
