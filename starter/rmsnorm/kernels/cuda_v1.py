# SPDX-License-Identifier: Apache-2.0
"""bf16 RMSNorm with one block per row, reading one element at a time."""

import torch
from torch.utils.cpp_extension import load_inline

CUDA_SOURCE = r"""
#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

namespace {

constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kThreads = 256;
constexpr int kWarps = kThreads / 32;
constexpr float kEpsilon = 1e-6f;

__device__ float warp_sum(float value) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}

// Every thread gets the total. A second call would need a barrier before it.
__device__ float block_sum(float value) {
  __shared__ float partials[kWarps];
  const int lane = threadIdx.x % 32;
  value = warp_sum(value);
  if (lane == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_sum(lane < kWarps ? partials[lane] : 0.0f);
}

__global__ void __launch_bounds__(kThreads)
normalise_rows(const __nv_bfloat16* __restrict__ x, const __nv_bfloat16* __restrict__ weight,
               __nv_bfloat16* __restrict__ output, int hidden) {
  const int64_t start = static_cast<int64_t>(blockIdx.x) * hidden;

  float squares = 0.0f;
  for (int i = threadIdx.x; i < hidden; i += kThreads) {
    const float value = __bfloat162float(x[start + i]);
    squares += value * value;
  }
  const float scale = rsqrtf(block_sum(squares) / hidden + kEpsilon);

  for (int i = threadIdx.x; i < hidden; i += kThreads) {
    const float value = __bfloat162float(x[start + i]);
    output[start + i] = __float2bfloat16(value * scale * __bfloat162float(weight[i]));
  }
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

void launch(uintptr_t x_address, uintptr_t weight_address, uintptr_t output_address, int rows,
            int hidden, uintptr_t stream_handle) {
  const auto stream = reinterpret_cast<cudaStream_t>(stream_handle);
  const auto* x = reinterpret_cast<const __nv_bfloat16*>(x_address);
  const auto* weight = reinterpret_cast<const __nv_bfloat16*>(weight_address);
  auto* output = reinterpret_cast<__nv_bfloat16*>(output_address);
  if (rows == 0) return;
  normalise_rows<<<rows, kThreads, 0, stream>>>(x, weight, output, hidden);
  check(cudaGetLastError());
}
"""

# Tensors cross as addresses, which keeps PyTorch's slow-to-compile headers out of the build.
BINDING_SOURCE = r"""
#include <pybind11/pybind11.h>

#include <cstdint>

void launch(uintptr_t x_address, uintptr_t weight_address, uintptr_t output_address, int rows,
            int hidden, uintptr_t stream_handle);
"""

extension = load_inline(
    name="rmsnorm_cuda_v1",
    cpp_sources=BINDING_SOURCE,
    cuda_sources=CUDA_SOURCE,
    functions=["launch"],
    with_pytorch_error_handling=False,
    no_implicit_headers=True,
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    x, weight, output = data
    rows, hidden = x.shape
    stream = torch.cuda.current_stream().cuda_stream
    extension.launch(x.data_ptr(), weight.data_ptr(), output.data_ptr(), rows, hidden, stream)
    return output
