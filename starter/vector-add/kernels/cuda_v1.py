# SPDX-License-Identifier: Apache-2.0
"""fp16 vector addition with 16-byte accesses and paired half-precision adds."""

import torch
from torch.utils.cpp_extension import load_inline

CUDA_SOURCE = r"""
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

namespace {

constexpr int kThreads = 256;
constexpr int kWidth = 8;  // halves in 16 bytes

__global__ void __launch_bounds__(kThreads)
add_vectors(const __half* __restrict__ a, const __half* __restrict__ b,
            __half* __restrict__ output, int64_t size, bool aligned) {
  const int64_t start = (static_cast<int64_t>(blockIdx.x) * kThreads + threadIdx.x) * kWidth;
  if (aligned && start + kWidth <= size) {
    uint4 sums = *reinterpret_cast<const uint4*>(a + start);
    const uint4 addends = *reinterpret_cast<const uint4*>(b + start);
    auto* sum_pairs = reinterpret_cast<__half2*>(&sums);
    const auto* addend_pairs = reinterpret_cast<const __half2*>(&addends);
#pragma unroll
    for (int j = 0; j < kWidth / 2; ++j) sum_pairs[j] = __hadd2(sum_pairs[j], addend_pairs[j]);
    *reinterpret_cast<uint4*>(output + start) = sums;
    return;
  }
  // The tail, or unaligned vectors. Unrolling this would cost the main path registers.
#pragma unroll 1
  for (int64_t i = start; i < min(start + kWidth, size); ++i) output[i] = __hadd(a[i], b[i]);
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

void launch(uintptr_t a_address, uintptr_t b_address, uintptr_t output_address, int64_t size,
            uintptr_t stream_handle) {
  const auto stream = reinterpret_cast<cudaStream_t>(stream_handle);
  const auto* a = reinterpret_cast<const __half*>(a_address);
  const auto* b = reinterpret_cast<const __half*>(b_address);
  auto* output = reinterpret_cast<__half*>(output_address);
  if (size == 0) return;
  const bool aligned = (a_address | b_address | output_address) % 16 == 0;
  const int blocks = (size + kThreads * kWidth - 1) / (kThreads * kWidth);
  add_vectors<<<blocks, kThreads, 0, stream>>>(a, b, output, size, aligned);
  check(cudaGetLastError());
}
"""

# Tensors cross as addresses, which keeps PyTorch's slow-to-compile headers out of the build.
BINDING_SOURCE = r"""
#include <pybind11/pybind11.h>

#include <cstdint>

void launch(uintptr_t a_address, uintptr_t b_address, uintptr_t output_address, int64_t size,
            uintptr_t stream_handle);
"""

extension = load_inline(
    name="vector_add_cuda_v1",
    cpp_sources=BINDING_SOURCE,
    cuda_sources=CUDA_SOURCE,
    functions=["launch"],
    with_pytorch_error_handling=False,
    no_implicit_headers=True,
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    a, b, output = data
    stream = torch.cuda.current_stream().cuda_stream
    extension.launch(a.data_ptr(), b.data_ptr(), output.data_ptr(), a.numel(), stream)
    return output
