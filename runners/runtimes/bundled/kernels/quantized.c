// The quantized_decomposed operators.
#include "../loops/quantize.h"

KERNEL(quantized_decomposed__quantize_per_tensor_out) { quantize(call, false, 6); }
KERNEL(quantized_decomposed__quantize_per_tensor_Tensor_out) { quantize(call, false, 6); }
KERNEL(quantized_decomposed__quantize_per_channel_out) { quantize(call, true, 7); }
KERNEL(quantized_decomposed__dequantize_per_tensor_out) { dequantize(call, false, 7); }
KERNEL(quantized_decomposed__dequantize_per_tensor_Tensor_out) { dequantize(call, false, 7); }
KERNEL(quantized_decomposed__dequantize_per_channel_out) { dequantize(call, true, 8); }
