// Stands in for PyTorch's kernels of copy_ and pow, and hands Python the calls worth taking.
//
// It replaces the pointers in PyTorch's dispatch stubs, which lie beneath the whole dispatcher. By
// then PyTorch has checked the call, allocated its result and counted versions, and only the launch
// is left. A call that is left costs a few comparisons, and never takes the interpreter lock.
#include <ATen/TensorIterator.h>
#include <ATen/native/Copy.h>
#include <ATen/native/Pow.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Scalar.h>
#include <pybind11/pybind11.h>

#include <atomic>
#include <cmath>

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace py = pybind11;
using at::TensorIteratorBase;
using c10::ScalarType;

namespace {

// hooks.py has these three in the same order.
enum Stub { COPY_STUB, TENSOR_EXPONENT_STUB, SCALAR_EXPONENT_STUB, STUB_COUNT };
enum Operation { COPY, POWER, OPERATION_COUNT };
enum Reason {
  SMALL,
  NOT_PLAIN,
  CONTIGUOUS,
  NOT_REAL,
  SQUARE_ROOT,
  SMALL_SQUARE,
  UNUSUAL,
  REASON_COUNT
};

constexpr int64_t scalar_code = -1;  // in place of an operand's dtype
constexpr int64_t sector_bytes = 32;

struct Tally {
  std::atomic<int64_t> calls, bytes;
};

Tally tallies[OPERATION_COUNT][REASON_COUNT];
void* originals[STUB_COUNT];
PyObject* take;
c10::DeviceType device_type;
int64_t min_bytes;

}  // namespace

// NumPy's name for each dtype that may be taken, and null for any other.
EXPORT const char* dtype_name(int code) {
  static constexpr std::pair<ScalarType, const char*> names[] = {
      {at::kFloat, "float32"},
      {at::kBFloat16, "bfloat16"},
      {at::kHalf, "float16"},
      {at::kDouble, "float64"},
      {at::kBool, "bool"},
      {at::kByte, "uint8"},
      {at::kUInt16, "uint16"},
      {at::kUInt32, "uint32"},
      {at::kUInt64, "uint64"},
      {at::kChar, "int8"},
      {at::kShort, "int16"},
      {at::kInt, "int32"},
      {at::kLong, "int64"},
      {at::kComplexFloat, "complex64"},
      {at::kComplexDouble, "complex128"},
      {at::kFloat8_e4m3fn, "float8_e4m3fn"},
      {at::kFloat8_e5m2, "float8_e5m2"},
  };
  for (const auto& [type, name] : names) {
    if (int(type) == code) return name;
  }
  return nullptr;
}

namespace {

int64_t result_bytes(const TensorIteratorBase& call) { return call.numel() * call.element_size(0); }

// Returns false, for "not taken".
bool leave(Operation operation, Reason reason, const TensorIteratorBase& call) {
  tallies[operation][reason].calls.fetch_add(1, std::memory_order_relaxed);
  tallies[operation][reason].bytes.fetch_add(result_bytes(call), std::memory_order_relaxed);
  return false;
}

// Whether an operand is dense memory on the result's GPU, and nothing more. A tensor with any other
// key, such as a lazy conjugation or one that a later PyTorch adds, is left.
bool is_plain(const TensorIteratorBase& call, int operand) {
  using Key = c10::DispatchKey;
  constexpr c10::DispatchKeySet allowed({Key::CPU, Key::CUDA, Key::AutogradCPU, Key::AutogradCUDA,
                                         Key::AutocastCPU, Key::AutocastCUDA,
                                         Key::ADInplaceOrView});
  const at::TensorBase& tensor = call.tensor_base(operand);
  return allowed.isSupersetOf(tensor.key_set()) && tensor.device().type() == device_type &&
         tensor.device() == call.device(0) && dtype_name(int(call.dtype(operand))) &&
         call.data_ptr(operand);
}

using Scalars = std::array<std::optional<double>, 3>;  // by operand

// Calls take(description, values). The description has all that a plan depends on, as 64-bit
// words; the values are each operand's address, or the scalar itself.
bool offer_to_python(Operation operation, TensorIteratorBase& call, const Scalars& scalars) {
  const int count = operation == COPY ? 2 : 3;
  const ScalarType number = operation == COPY ? call.dtype(0) : call.common_dtype();
  c10::SmallVector<int64_t, 48> words = {operation, std::max<int>(call.device(0).index(), 0),
                                         int(number), call.ndim()};
  words.append(call.shape().begin(), call.shape().end());
  for (int operand = 0; operand < count; ++operand) {
    if (scalars[operand]) {
      words.push_back(scalar_code);
    } else {
      words.push_back(int(call.dtype(operand)));
      words.push_back(reinterpret_cast<uintptr_t>(call.data_ptr(operand)) % sector_bytes);
      words.append(call.strides(operand).begin(), call.strides(operand).end());
    }
  }

  const c10::DeviceGuard on_its_gpu(call.device(0));
  const py::gil_scoped_acquire lock;
  const py::bytes description(reinterpret_cast<const char*>(words.data()), 8 * words.size());
  const py::list values(count + 1);
  for (int operand = 0; operand < count; ++operand) {
    PyList_SET_ITEM(values.ptr(), operand,
                    scalars[operand] ? PyFloat_FromDouble(*scalars[operand])
                                     : PyLong_FromVoidPtr(call.data_ptr(operand)));
  }
  PyList_SET_ITEM(values.ptr(), count, Py_NewRef(Py_None));  // no mask
  const auto taken = py::reinterpret_steal<py::object>(
      PyObject_CallFunctionObjArgs(take, description.ptr(), values.ptr(), nullptr));
  if (!taken) throw py::error_already_set();  // such as an interrupt, which PyTorch raises again
  return taken.ptr() == Py_True;
}

bool take_copy(TensorIteratorBase& call) {
  if (!call.numel() || result_bytes(call) < min_bytes) return leave(COPY, SMALL, call);
  if (!is_plain(call, 0) || !is_plain(call, 1)) return leave(COPY, NOT_PLAIN, call);
  if (call.dtype(0) == call.dtype(1) && call.is_contiguous()) return leave(COPY, CONTIGUOUS, call);
  return offer_to_python(COPY, call, {});
}

// The largest finite value of a dtype that a power may be computed in, and 0 for any other.
double largest(ScalarType number) {
  if (number == at::kHalf) return std::numeric_limits<at::Half>::max();
  if (number == at::kBFloat16) return std::numeric_limits<at::BFloat16>::max();
  if (number == at::kFloat) return std::numeric_limits<float>::max();
  return number == at::kDouble ? std::numeric_limits<double>::max() : 0;
}

// `exponent` is null if the call has it as a tensor.
bool take_power(TensorIteratorBase& call, const c10::Scalar* exponent) {
  if (!call.numel()) return false;
  const double limit = largest(call.common_dtype());
  if (!limit) return leave(POWER, NOT_REAL, call);
  Scalars scalars;
  if (exponent) scalars[2] = exponent->toDouble();
  for (int operand = 0; operand < call.ntensors(); ++operand) {
    if (operand && call.ntensors() == 3 && call.is_cpu_scalar(operand)) {
      scalars[operand] = call.scalar_value<double>(operand);
    } else if (!is_plain(call, operand)) {
      return leave(POWER, NOT_PLAIN, call);
    }
  }
  if (const auto y = scalars[2]) {
    if (std::abs(*y) == 0.5 || *y == -1) return leave(POWER, SQUARE_ROOT, call);
    // PyTorch's square is one rounded product, as ours is.
    if (*y == 2 && result_bytes(call) < min_bytes) return leave(POWER, SMALL_SQUARE, call);
    if (exponent && std::isfinite(*y) && std::abs(*y) > limit) return leave(POWER, UNUSUAL, call);
  }
  return offer_to_python(POWER, call, scalars);
}

template <class Function>
Function original(Stub stub) {
  return reinterpret_cast<Function>(originals[stub]);
}

void copy(at::TensorIterator& call, bool non_blocking) {
  if (!take_copy(call)) original<at::native::copy_fn>(COPY_STUB)(call, non_blocking);
}

void tensor_power(TensorIteratorBase& call) {
  if (take_power(call, nullptr)) return;
  original<at::native::pow_tensor_tensor_fn>(TENSOR_EXPONENT_STUB)(call);
}

void scalar_power(TensorIteratorBase& call, const c10::Scalar& exponent) {
  if (take_power(call, &exponent)) return;
  original<at::native::pow_tensor_scalar_fn>(SCALAR_EXPONENT_STUB)(call, exponent);
}

void* const stand_ins[STUB_COUNT] = {reinterpret_cast<void*>(copy),
                                     reinterpret_cast<void*>(tensor_power),
                                     reinterpret_cast<void*>(scalar_power)};

// One word, so that another thread sees either kernel whole.
std::atomic<void*>& kernel_of(int stub) {
  // A stub's only member is its table, which it keeps private.
  void* const stubs[STUB_COUNT] = {&at::native::copy_stub, &at::native::pow_tensor_tensor_stub,
                                   &at::native::pow_tensor_scalar_stub};
  static_assert(sizeof(at::native::copy_stub) == sizeof(at::native::DispatchStubImpl));
  auto* table = static_cast<at::native::DispatchStubImpl*>(stubs[stub]);
  if (device_type == at::kCPU) return table->cpu_dispatch_ptr;
  return reinterpret_cast<std::atomic<void*>&>(table->cuda_dispatch_ptr);
}

}  // namespace

// Returns false if PyTorch has no kernel there. The tests' emulator hooks those `on_cpu`.
EXPORT bool install(int stub, bool on_cpu, int64_t smallest_bytes, PyObject* function) {
  device_type = on_cpu ? at::kCPU : at::kCUDA;
  min_bytes = smallest_bytes;
  take = Py_NewRef(function);  // for good, since a call may still be under way after `uninstall`
  if (!kernel_of(stub)) return false;
  originals[stub] = kernel_of(stub);
  kernel_of(stub) = stand_ins[stub];
  return true;
}

EXPORT void uninstall(int stub) { kernel_of(stub) = originals[stub]; }

EXPORT int64_t calls_left(int operation, int reason) { return tallies[operation][reason].calls; }
EXPORT int64_t bytes_left(int operation, int reason) { return tallies[operation][reason].bytes; }
