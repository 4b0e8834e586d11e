# SPDX-License-Identifier: Apache-2.0
"""bf16 softmax with one block per row, 16-byte accesses and the row held in registers."""

import torch
from torch.utils.cpp_extension import load_inline

CUDA_SOURCE = r"""
#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

namespace {

constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kMaxWarps = 32;
constexpr int kHeld = 4;  // packs that a thread keeps in registers

template <int Width>
struct alignas(2 * Width) Pack {
  __nv_bfloat16 values[Width];
};

template <typename Combine>
__device__ float warp_reduce(float value, Combine combine) {
  for (int distance = 16; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Every thread gets the result. Each call has `partials` of its own, so one barrier is enough.
template <typename Combine>
__device__ float block_reduce(float value, float identity, float* partials, Combine combine) {
  const unsigned lane = threadIdx.x % 32;
  value = warp_reduce(value, combine);
  if (lane == 0) partials[threadIdx.x / 32] = value;
  __syncthreads();
  return warp_reduce(lane < blockDim.x / 32 ? partials[lane] : identity, combine);
}

template <int Width>
__global__ void __launch_bounds__(32 * kMaxWarps)
softmax_rows(const __nv_bfloat16* __restrict__ logits, __nv_bfloat16* __restrict__ output,
             int columns) {
  __shared__ float warp_peaks[kMaxWarps];
  __shared__ float warp_totals[kMaxWarps];
  const int64_t start = static_cast<int64_t>(blockIdx.x) * columns;
  const auto* row = reinterpret_cast<const Pack<Width>*>(logits + start);
  const int packs = columns / Width;

  Pack<Width> held[kHeld] = {};
#pragma unroll
  for (int slot = 0; slot < kHeld; ++slot) {
    const int i = threadIdx.x + slot * blockDim.x;
    if (i < packs) held[slot] = row[i];
  }
  // Whatever does not fit in registers is read again on each pass.
  const auto for_each_pack = [&](auto visit) {
#pragma unroll
    for (int slot = 0; slot < kHeld; ++slot) {
      const int i = threadIdx.x + slot * blockDim.x;
      if (i < packs) visit(held[slot], i);
    }
#pragma unroll 1
    for (int i = threadIdx.x + kHeld * blockDim.x; i < packs; i += blockDim.x) visit(row[i], i);
  };

  float peak = -INFINITY;
  for_each_pack([&](Pack<Width> pack, int) {
    for (int j = 0; j < Width; ++j) peak = fmaxf(peak, __bfloat162float(pack.values[j]));
  });
  peak = block_reduce(peak, -INFINITY, warp_peaks, [](float a, float b) { return fmaxf(a, b); });

  float total = 0.0f;
  for_each_pack([&](Pack<Width> pack, int) {
    for (int j = 0; j < Width; ++j) total += __expf(__bfloat162float(pack.values[j]) - peak);
  });
  total = block_reduce(total, 0.0f, warp_totals, [](float a, float b) { return a + b; });

  const float scale = 1.0f / total;
  for_each_pack([&](Pack<Width> pack, int i) {
    for (int j = 0; j < Width; ++j) {
      pack.values[j] = __float2bfloat16(__expf(__bfloat162float(pack.values[j]) - peak) * scale);
    }
    reinterpret_cast<Pack<Width>*>(output + start)[i] = pack;
  });
}

// The fewest whole warps that hold the row in registers.
int threads_for(int packs) { return 32 * min((packs + 32 * kHeld - 1) / (32 * kHeld), kMaxWarps); }

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

void launch(uintptr_t logits_address, uintptr_t output_address, int rows, int columns,
            uintptr_t stream_handle) {
  const auto stream = reinterpret_cast<cudaStream_t>(stream_handle);
  const auto* logits = reinterpret_cast<const __nv_bfloat16*>(logits_address);
  auto* output = reinterpret_cast<__nv_bfloat16*>(output_address);
  if (rows == 0 || columns == 0) return;
  // 16-byte accesses need every row to start on a 16-byte boundary.
  if (columns % 8 == 0 && (logits_address | output_address) % 16 == 0) {
    softmax_rows<8><<<rows, threads_for(columns / 8), 0, stream>>>(logits, output, columns);
  } else {
    softmax_rows<1><<<rows, threads_for(columns), 0, stream>>>(logits, output, columns);
  }
  check(cudaGetLastError());
}
"""

# Tensors cross as addresses, which keeps PyTorch's slow-to-compile headers out of the build.
BINDING_SOURCE = r"""
#include <pybind11/pybind11.h>

#include <cstdint>

void launch(uintptr_t logits_address, uintptr_t output_address, int rows, int columns,
            uintptr_t stream_handle);
"""

extension = load_inline(
    name="softmax_cuda_v1",
    cpp_sources=BINDING_SOURCE,
    cuda_sources=CUDA_SOURCE,
    functions=["launch"],
    with_pytorch_error_handling=False,
    no_implicit_headers=True,
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    logits, output = data
    rows, columns = logits.shape
    stream = torch.cuda.current_stream().cuda_stream
    extension.launch(logits.data_ptr(), output.data_ptr(), rows, columns, stream)
    return output
