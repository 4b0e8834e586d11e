# SPDX-License-Identifier: Apache-2.0
"""Inclusive fp32 prefix sum: sum each span of tiles, then scan each span with warp shuffles."""

import torch
from torch.utils.cpp_extension import load_inline

MAX_SPANS = 4096  # few enough that every block can add up the totals before its own

CUDA_SOURCE = r"""
#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>

namespace {

constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kThreads = 256;
constexpr int kWarps = kThreads / 32;
constexpr int kRounds = 4;          // float4 loads in flight per thread
constexpr int kRoundSize = 32 * 4;  // floats that a warp covers with one load
constexpr int kTile = kWarps * kRounds * kRoundSize;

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

// A warp owns a contiguous part of the tile, so most of the scan needs no barrier.
__device__ int offset_in_tile(int round) {
  return (threadIdx.x / 32 * kRounds + round) * kRoundSize + threadIdx.x % 32 * 4;
}

// `whole` says that the tile is 16-byte aligned and has at least kTile floats left.
__device__ void load_tile(const float* tile, int64_t left, bool whole, float4 (&quads)[kRounds]) {
  if (whole) {
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      quads[round] = *reinterpret_cast<const float4*>(tile + offset_in_tile(round));
    }
    return;
  }
  const auto at = [&](int i) { return i < left ? tile[i] : 0.0f; };
#pragma unroll
  for (int round = 0; round < kRounds; ++round) {
    const int i = offset_in_tile(round);
    quads[round] = make_float4(at(i), at(i + 1), at(i + 2), at(i + 3));
  }
}

__device__ void store_quad(float* tile, int i, int64_t left, bool whole, float4 quad) {
  if (whole) {
    // A streaming store leaves L2 to the input that is still to be read.
    __stcs(reinterpret_cast<float4*>(tile + i), quad);
    return;
  }
  if (i < left) tile[i] = quad.x;
  if (i + 1 < left) tile[i + 1] = quad.y;
  if (i + 2 < left) tile[i + 2] = quad.z;
  if (i + 3 < left) tile[i + 3] = quad.w;
}

__global__ void __launch_bounds__(kThreads)
sum_spans(const float* __restrict__ values, float* __restrict__ totals, int64_t size,
          int64_t span_size, bool aligned) {
  // Last span first, so that the start of the input is still in L2 when the scan begins.
  const int span = gridDim.x - 1 - blockIdx.x;
  const int64_t end = min(size, (span + 1) * span_size);
  float total = 0.0f;
  for (int64_t start = span * span_size; start < end; start += kTile) {
    float4 quads[kRounds];
    load_tile(values + start, end - start, aligned && end - start >= kTile, quads);
#pragma unroll
    for (const float4& quad : quads) total += (quad.x + quad.y) + (quad.z + quad.w);
  }
  total = block_sum(total);
  if (threadIdx.x == 0) totals[span] = total;
}

__global__ void __launch_bounds__(kThreads)
scan_spans(const float* __restrict__ values, float* __restrict__ output,
           const float* __restrict__ totals, int64_t size, int64_t span_size, bool aligned) {
  __shared__ float warp_totals[kWarps];
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int span = blockIdx.x;

  float carry = 0.0f;
  for (int other = threadIdx.x; other < span; other += kThreads) carry += totals[other];
  carry = block_sum(carry);

  const int64_t end = min(size, (span + 1) * span_size);
  for (int64_t start = span * span_size; start < end; start += kTile) {
    const bool whole = aligned && end - start >= kTile;
    float4 quads[kRounds];
    load_tile(values + start, end - start, whole, quads);

    float before_quad[kRounds];  // the sum of this warp's floats before each quad
    float warp_total = 0.0f;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      float4& quad = quads[round];
      quad.y += quad.x;
      quad.z += quad.y;
      quad.w += quad.z;
      float running = quad.w;
      for (int distance = 1; distance < 32; distance *= 2) {
        const float below = __shfl_up_sync(kAllLanes, running, distance);
        if (lane >= distance) running += below;
      }
      const float previous = __shfl_up_sync(kAllLanes, running, 1);
      before_quad[round] = warp_total + (lane > 0 ? previous : 0.0f);
      warp_total += __shfl_sync(kAllLanes, running, 31);
    }

    if (lane == 0) warp_totals[warp] = warp_total;
    __syncthreads();
    float before_warp = 0.0f;
    float tile_total = 0.0f;
    for (int other = 0; other < kWarps; ++other) {
      if (other == warp) before_warp = tile_total;
      tile_total += warp_totals[other];
    }
    __syncthreads();  // the next tile overwrites warp_totals

#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const float base = carry + (before_warp + before_quad[round]);
      const float4 quad = quads[round];
      store_quad(output + start, offset_in_tile(round), end - start, whole,
                 make_float4(base + quad.x, base + quad.y, base + quad.z, base + quad.w));
    }
    carry += tile_total;
  }
}

int64_t divide_up(int64_t count, int64_t step) { return (count + step - 1) / step; }

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

}  // namespace

void launch(uintptr_t values_address, uintptr_t output_address, uintptr_t totals_address,
            int64_t size, int64_t max_spans, uintptr_t stream_handle) {
  const auto stream = reinterpret_cast<cudaStream_t>(stream_handle);
  const auto* values = reinterpret_cast<const float*>(values_address);
  auto* output = reinterpret_cast<float*>(output_address);
  auto* totals = reinterpret_cast<float*>(totals_address);
  if (size == 0) return;
  const bool aligned = (values_address | output_address) % 16 == 0;
  const int64_t span_size = divide_up(size, kTile * max_spans) * kTile;
  const int spans = divide_up(size, span_size);
  if (spans > 1) {  // the first span reads no totals
    sum_spans<<<spans, kThreads, 0, stream>>>(values, totals, size, span_size, aligned);
    check(cudaGetLastError());
  }
  scan_spans<<<spans, kThreads, 0, stream>>>(values, output, totals, size, span_size, aligned);
  check(cudaGetLastError());
}
"""

# Tensors cross as addresses, which keeps PyTorch's slow-to-compile headers out of the build.
BINDING_SOURCE = r"""
#include <pybind11/pybind11.h>

#include <cstdint>

void launch(uintptr_t values_address, uintptr_t output_address, uintptr_t totals_address,
            int64_t size, int64_t max_spans, uintptr_t stream_handle);
"""

extension = load_inline(
    name="prefix_sum_cuda_v1",
    cpp_sources=BINDING_SOURCE,
    cuda_sources=CUDA_SOURCE,
    functions=["launch"],
    with_pytorch_error_handling=False,
    no_implicit_headers=True,
)


def custom_kernel(data: tuple[torch.Tensor, ...]) -> torch.Tensor:
    values, output = data
    totals = torch.empty(MAX_SPANS, device=values.device, dtype=torch.float32)
    stream = torch.cuda.current_stream().cuda_stream
    extension.launch(
        values.data_ptr(), output.data_ptr(), totals.data_ptr(), values.numel(), MAX_SPANS, stream
    )
    return output
