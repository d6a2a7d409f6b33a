"""How the tasks' losses become one: a file for each method."""

from manyhead.balancing.base import Balancer, Losses, Progress
from manyhead.balancing.bragman import Bragman
from manyhead.balancing.covariance import TaskCovariance
from manyhead.balancing.dynamic import Dynamic
from manyhead.balancing.guided import Guided
from manyhead.balancing.kendall import Kendall
from manyhead.balancing.stopping import Stopping

BALANCERS: dict[str, type[Balancer]] = {
    "guided": Guided,
    "equal": Balancer,
    "kendall": Kendall,
    "bragman": Bragman,
    "dynamic": Dynamic,
    "stopping": Stopping,
}

__all__ = ["BALANCERS", "Balancer", "Losses", "Progress", "TaskCovariance"]
