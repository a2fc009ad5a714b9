from scheduling.models.cluster import Cluster as Cluster
from scheduling.models.run import Run as Run
from scheduling.models.run import UploadChunk as UploadChunk
