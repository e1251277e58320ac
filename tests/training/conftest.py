"""Makes the Triton kernels run in Triton's CPU interpreter if there is no GPU."""

import os

import torch

# Triton reads this when it is first imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
