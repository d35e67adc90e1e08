"""Records torch's own operators as they run on the stand-in GPU."""

from dataclasses import replace

from numaloc.sources.torch.calls import Call
from numaloc.sources.torch.device import Device
from numaloc.sources.torch.lifetimes import Ledger
from numaloc.sources.torch.modelled import OperatorModels
from numaloc.sources.torch.modules import Modules
from numaloc.sources.torch.tensors import unseen
from numaloc.trace.instances import Instance
from numaloc.trace.model import Dispatch


class OperatorRecorder:
    """Run the script within `modules.following()`, and give `instance` each call."""

    def __init__(self, device: Device, models: OperatorModels) -> None:
        self._device, self.models = device, models
        self.ledger = Ledger(device)
        self.modules = Modules(self.ledger)

    def instance(self, call: Call) -> Instance | None:
        """None if the call would launch no kernel."""
        with unseen():
            modelled = self.models.of(call, self._device)
        if modelled is None:
            return None
        pattern, operands = modelled
        return Instance(pattern, self.ledger.next_dispatch(), operands, *self.modules.current())

    def placed(self, dispatch: Dispatch) -> Dispatch:
        """Another source's kernel, in its turn among the operators."""
        module, stage = self.modules.current()
        return replace(dispatch, id=self.ledger.next_dispatch(), module=module, stage=stage)
