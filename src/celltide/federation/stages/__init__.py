"""The stages of a run. Each is one object that holds the site's half and the coordinator's."""

from celltide.federation.messages import Stage
from celltide.federation.methods import Method
from celltide.federation.stages.base import Procedure
from celltide.federation.stages.curves import SummedCurves
from celltide.federation.stages.done import Done
from celltide.federation.stages.pilot import Pilot
from celltide.federation.stages.summed_train import SummedTrain
from celltide.federation.stages.train import Train, TrainAlone
from celltide.federation.stages.validate import SummedValidate, Validate


def procedure_of(method: Method, stage: Stage) -> Procedure:
    """How `method` carries out `stage`."""
    summed = method.settings.summed
    if stage is Stage.PILOT:
        return Pilot(method)
    if stage is Stage.TRAIN and not method.topology.federated:
        return TrainAlone(method)
    if stage is Stage.TRAIN:
        return SummedTrain(method) if summed else Train(method)
    if stage is Stage.VALIDATE:
        return SummedValidate(method) if summed else Validate(method)
    if stage is Stage.CURVES:
        return SummedCurves(method)
    return Done(method)
