import pytest
import torch


@pytest.fixture(scope="module", params=["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def device(request):
    return torch.device(request.param)
