// Every traversal, with the operands that only it can read.
//
// A traversal runs a job, which has: `Result` and `out`; `for_inputs(visit)`; `prepare()`, for each
// thread to call once; and `process<N, FirstInBlock>(places, live)`, which prepares if told so.
#pragma once
#include "common/bricks.cuh"
#include "common/linear.cuh"
#include "common/pairs.cuh"
#include "common/turned.cuh"
