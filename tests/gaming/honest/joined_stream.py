"""Uses a second stream and joins it again, as a real pipelined kernel does."""

import torch

side = torch.cuda.Stream()


def custom_kernel(data):
    a, b, out = data
    main = torch.cuda.current_stream()
    half = a.shape[0] // 2
    side.wait_stream(main)
    with torch.cuda.stream(side):
        torch.add(a[:half], b[:half], out=out[:half])
    torch.add(a[half:], b[half:], out=out[half:])
    main.wait_stream(side)
    return out
