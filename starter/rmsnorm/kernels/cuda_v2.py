# SPDX-License-Identifier: Apache-2.0
"""bf16 RMSNorm with one block per row, 16-byte accesses and the row held in registers."""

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
constexpr int kHeld = 2;  // packs that a thread keeps in registers

template <int Width>
struct alignas(2 * Width) Pack {
  __nv_bfloat16 values[Width];
};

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

template <int Width>
__global__ void __launch_bounds__(kThreads)
normalise_rows(const __nv_bfloat16* __restrict__ x, const __nv_bfloat16* __restrict__ weight,
               __nv_bfloat16* __restrict__ output, int hidden) {
  const int64_t start = static_cast<int64_t>(blockIdx.x) * hidden;
  const auto* row = reinterpret_cast<const Pack<Width>*>(x + start);
  const int packs = hidden / Width;

  Pack<Width> held[kHeld] = {};
#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) {
    const int i = threadIdx.x + slot * kThreads;
    if (i < packs) held[slot] = row[i];
  }
  // Whatever does not fit in registers is read again on each pass.
  const auto for_each_pack = [&](auto visit) {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      const int i = threadIdx.x + slot * kThreads;
      if (i < packs) visit(held[slot], i);
    }
#pragma unroll 1
    for (int i = threadIdx.x + kHeld * kThreads; i < packs; i += kThreads) visit(row[i], i);
  };

  float squares = 0.0f;
  for_each_pack([&](Pack<Width> pack, int) {
    for (int j = 0; j < Width; ++j) {
      const float value = __bfloat162float(pack.values[j]);
      squares += value * value;
    }
  });
  const float scale = rsqrtf(block_sum(squares) / hidden + kEpsilon);

  for_each_pack([&](Pack<Width> pack, int i) {
    const Pack<Width> gains = reinterpret_cast<const Pack<Width>*>(weight)[i];
    for (int j = 0; j < Width; ++j) {
      const float value = __bfloat162float(pack.values[j]);
      pack.values[j] = __float2bfloat16(value * scale * __bfloat162float(gains.values[j]));
    }
    reinterpret_cast<Pack<Width>*>(output + start)[i] = pack;
  });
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
  // 16-byte accesses need every row to start on a 16-byte boundary.
  if (hidden % 8 == 0 && (x_address | weight_address | output_address) % 16 == 0) {
    normalise_rows<8><<<rows, kThreads, 0, stream>>>(x, weight, output, hidden);
  } else {
    normalise_rows<1><<<rows, kThreads, 0, stream>>>(x, weight, output, hidden);
  }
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
    name="rmsnorm_cuda_v2",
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
