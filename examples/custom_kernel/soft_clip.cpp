#include <executorch/extension/kernel_util/make_boxed_from_unboxed_functor.h>
#include <executorch/runtime/kernel/kernel_includes.h>

#include <cmath>

using executorch::aten::ScalarType;
using executorch::aten::Tensor;
using executorch::runtime::KernelRuntimeContext;

Tensor &soft_clip_out(KernelRuntimeContext &context, const Tensor &in, double limit, Tensor &out) {
  ET_KERNEL_CHECK(context, in.scalar_type() == ScalarType::Float, InvalidArgument, out);
  const float *x = in.const_data_ptr<float>();
  float *y = out.mutable_data_ptr<float>();
  const float scale = 1 / static_cast<float>(limit);
  for (ssize_t i = 0; i < in.numel(); ++i) y[i] = x[i] / (1 + std::fabs(x[i]) * scale);
  return out;
}

EXECUTORCH_LIBRARY(my_ops, "soft_clip.out", soft_clip_out);
