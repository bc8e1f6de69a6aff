#pragma once

#include <cuda_runtime.h>

#define TABIYA_DEVICE __device__ __forceinline__
