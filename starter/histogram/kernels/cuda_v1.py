# SPDX-License-Identifier: Apache-2.0
"""256-bin histogram of bytes: each block counts in shared memory, then merges with atomics."""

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
  __shared__ unsigned counts[kBins];
  if (threadIdx.x < kBins) counts[threadIdx.x] = 0;
  __syncthreads();

  const auto count = [&](unsigned bin) { atomicAdd(&counts[bin], 1u); };
  const int64_t first = blockIdx.x * kThreads + threadIdx.x;
  const int64_t stride = gridDim.x * kThreads;
  for (int64_t i = first; i < size; i += stride) count(values[i]);
  __syncthreads();

  if (threadIdx.x < kBins) {
    const unsigned long long total = counts[threadIdx.x];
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
    name="histogram_cuda_v1",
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
