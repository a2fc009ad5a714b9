from scheduling.models.access import ApiToken, Grant
from scheduling.models.archive import ArchiveBlock, Restoration
from scheduling.models.attempt import NodeSet, OverlayChange, Setup, StoredAttempt, StoredDiagnosis, StoredMatrix
from scheduling.models.audits import AuditFinding, StoredAudit
from scheduling.models.cluster import Cluster
from scheduling.models.history import (
    Backlog,
    NodeUsage,
    NodeVersion,
    ObjectVersion,
    PodEvent,
    PodShape,
    PodVersion,
    Revision,
)
from scheduling.models.imports import Import
from scheduling.models.profile import ProfileAssignment, ProfileVersion, StoredProfile
from scheduling.models.run import Run, StateFile, UploadChunk
from scheduling.models.watch import Eviction, Gap, Watch
from scheduling.models.workloads import QueueVersion, RootCauseSearch, Survey, WorkloadVersion
