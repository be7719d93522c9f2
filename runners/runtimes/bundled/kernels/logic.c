// Comparisons, logic, bit operations and selection.
#include "../loops/map.h"

RULE(equal, AS_PROMOTED, x[0] == x[1], x[0] == x[1])
RULE(unequal, AS_PROMOTED, x[0] != x[1], x[0] != x[1])
RULE(less, AS_PROMOTED, x[0] < x[1], x[0] < x[1])
RULE(at_most, AS_PROMOTED, x[0] <= x[1], x[0] <= x[1])
RULE(greater, AS_PROMOTED, x[0] > x[1], x[0] > x[1])
RULE(at_least, AS_PROMOTED, x[0] >= x[1], x[0] >= x[1])
MAP(aten__eq_Tensor_out, 2, equal)
MAP(aten__eq_Scalar_out, 2, equal)
MAP(aten__ne_Tensor_out, 2, unequal)
MAP(aten__ne_Scalar_out, 2, unequal)
MAP(aten__lt_Tensor_out, 2, less)
MAP(aten__lt_Scalar_out, 2, less)
MAP(aten__le_Tensor_out, 2, at_most)
MAP(aten__le_Scalar_out, 2, at_most)
MAP(aten__gt_Tensor_out, 2, greater)
MAP(aten__gt_Scalar_out, 2, greater)
MAP(aten__ge_Tensor_out, 2, at_least)
MAP(aten__ge_Scalar_out, 2, at_least)

RULE(not_a_number, AS_PROMOTED, isnan(x[0]) != 0, ((void)x, false))
RULE(endless, AS_PROMOTED, isinf(x[0]) != 0, ((void)x, false))
MAP(aten__isnan_out, 1, not_a_number)
MAP(aten__isinf_out, 1, endless)

INT_RULE(both, AS_BOOL, x[0] && x[1])
INT_RULE(either, AS_BOOL, x[0] || x[1])
INT_RULE(one_of, AS_BOOL, x[0] != x[1])
INT_RULE(opposite, AS_BOOL, !x[0])
MAP(aten__logical_and_out, 2, both)
MAP(aten__logical_or_out, 2, either)
MAP(aten__logical_xor_out, 2, one_of)
MAP(aten__logical_not_out, 1, opposite)

INT_RULE(and_bits, AS_OUTPUT, x[0] & x[1])
INT_RULE(or_bits, AS_OUTPUT, x[0] | x[1])
INT_RULE(xor_bits, AS_OUTPUT, x[0] ^ x[1])
INT_RULE(invert_bits, AS_OUTPUT, ~x[0])
MAP(aten__bitwise_and_Tensor_out, 2, and_bits)
MAP(aten__bitwise_and_Scalar_out, 2, and_bits)
MAP(aten__bitwise_or_Tensor_out, 2, or_bits)
MAP(aten__bitwise_or_Scalar_out, 2, or_bits)
MAP(aten__bitwise_xor_Tensor_out, 2, xor_bits)
MAP(aten__bitwise_xor_Scalar_out, 2, xor_bits)

KERNEL(aten__bitwise_not_out) {
  map_operands(call, 1, 1, arg_tensor(call, 0).dtype == HIL_BOOL ? &opposite : &invert_bits);
}

RULE(choose, AS_OUTPUT, x[0] ? x[1] : x[2], x[0] ? x[1] : x[2])
RULE(replace, AS_OUTPUT, x[1] ? x[2] : x[0], x[1] ? x[2] : x[0])
MAP(aten__where_self_out, 3, choose)
MAP(aten__masked_fill_Scalar_out, 3, replace)
