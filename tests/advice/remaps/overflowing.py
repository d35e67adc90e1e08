import triton


@triton.jit
def remap(pid, n):
    return pid * 40503 % n
