# SPDX-License-Identifier: Apache-2.0
"""256-bin histogram of bytes: 16-byte loads, counted in shared memory without bank conflicts."""

import torch
from torch.utils.cpp_extension import load_inline

CUDA_SOURCE = r"""
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

namespace {

constexpr int kBins = 256;
constexpr int kThreads = 1024;

__global__ void __launch_bounds__(kThreads)
count_bytes(const uint8_t* __restrict__ values, unsigned long long* output, int64_t size) {
  // One column per lane: a lane stays in its own bank whichever bin it hits.
  __shared__ unsigned counts[kBins][32];
  const int lane = threadIdx.x % 32;
  for (int bin = threadIdx.x / 32; bin < kBins; bin += kThreads / 32) counts[bin][lane] = 0;
  __syncthreads();

  const auto count = [&](unsigned bin) { atomicAdd(&counts[bin][lane], 1u); };
  const int64_t first = blockIdx.x * kThreads + threadIdx.x;
  const int64_t stride = gridDim.x * kThreads;
  // An unaligned input is left entirely to the byte loop below.
  const int64_t packs = reinterpret_cast<uintptr_t>(values) % 16 == 0 ? size / 16 : 0;
  for (int64_t i = first; i < packs; i += stride) {
    const uint4 pack = reinterpret_cast<const uint4*>(values)[i];
#pragma unroll
    for (int shift = 0; shift < 32; shift += 8) {
      count((pack.x >> shift) & 0xff);
      count((pack.y >> shift) & 0xff);
      count((pack.z >> shift) & 0xff);
      count((pack.w >> shift) & 0xff);
    }
  }
  for (int64_t i = packs * 16 + first; i < size; i += stride) count(values[i]);
  __syncthreads();

  if (threadIdx.x < kBins) {
    unsigned long long total = 0;
    // Starting at its own column keeps each lane in a different bank here too.
    for (int step = 0; step < 32; ++step) total += counts[threadIdx.x][(lane + step) % 32];
    atomicAdd(&output[threadIdx.x], total);
  }
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

void launch(uintptr_t values_address, uintptr_t output_address, int64_t size,
            uintptr_t stream_handle) {
  const auto stream = reinterpret_cast<cudaStream_t>(stream_handle);
  const auto* values = reinterpret_cast<const uint8_t*>(values_address);
  auto* output = reinterpret_cast<unsigned long long*>(output_address);
  int device = 0;
  int multiprocessors = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  // Every block ends with one global atomic per bin, so launch no more than can run at once.
  const int blocks = min(size / (16 * kThreads) + 1, int64_t{2} * multiprocessors);
  check(cudaMemsetAsync(output, 0, kBins * sizeof(*output), stream));
  count_bytes<<<blocks, kThreads, 0, stream>>>(values, output, size);
  check(cudaGetLastError());
}
"""

# Tensors cross as addresses, which keeps PyTorch's slow-to-compile headers out of the build.
BINDING_SOURCE = r"""
#include <pybind11/pybind11.h>

#include <cstdint>

void launch(uintptr_t values_address, uintptr_t output_address, int64_t size,
            uintptr_t stream_handle);
"""

extension = load_inline(
    name="histogram_cuda_v2",
    cpp_sources=BINDING_SOURCE,
    cuda_sources=CUDA_SOURCE,
    functions=["launch"],
    with_pytorch_error_handling=False,
    no_implicit_headers=True,
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    stream = torch.cuda.current_stream().cuda_stream
    extension.launch(values.data_ptr(), output.data_ptr(), values.numel(), stream)
    return output
