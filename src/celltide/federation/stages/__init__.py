"""The stages of a run. Each is one object that holds the site's half and the coordinator's."""

from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.federation.stages.base import Procedure
from celltide.federation.stages.done import Done
from celltide.federation.stages.pilot import Pilot
from celltide.federation.stages.train import Train, TrainAlone
from celltide.federation.stages.validate import Validate


def procedure_of(method: Method, stage: Stage) -> Procedure:
    """How `method` carries out `stage`."""
    if stage is Stage.PILOT:
        return Pilot(method)
    if stage is Stage.TRAIN:
        return Train(method) if method.topology.federated else TrainAlone(method)
    if stage is Stage.VALIDATE:
        return Validate(method)
    return Done(method)
