// Images lie with their channels last: [batch, height, width, channels]. Each operator's comment
// names its inputs and outputs.
#include "activation.h"
#include "attention.h"
#include "conv.h"
#include "depthwise.h"
#include "entropy.h"
#include "linear.h"
#include "matmul.h"
#include "norm.h"
#include "pool.h"
#include "quantized.h"
#include "rotary.h"
#include "rownorm.h"

static const operator_entry operators[] = {
    {"Linear", "ffo", 1, linear},
    {"LinearAdd", "ffof", 1, linear_add},
    {"LinearMul", "ffof", 1, linear_mul},
    {"LinearGelu", "ffo", 2, linear_gelu},
    {"LinearSums", "ff", 2, linear_sums},
    {"MatMul", "ffo", 1, matmul},
    {"QuantizedLinear", "fbfo", 1, quantized_linear},
    {"ColumnSum", "f", 1, column_sum},

    {"Conv", "ffo", 1, conv},
    {"ConvSourceGrad", "ffi", 1, conv_source_grad},
    {"ConvWeightGrad", "ff", 1, conv_weight_grad},
    {"Depthwise", "ffo", 1, depthwise},
    {"DepthwiseSourceGrad", "ffi", 1, depthwise_source_grad},
    {"DepthwiseWeightGrad", "ff", 1, depthwise_weight_grad},
    {"MaxPool", "f", 2, max_pool},
    {"MaxPoolGrad", "ffi", 1, max_pool_grad},

    {"Moments", "f", 2, moments},
    {"BatchNorm", "fffff", 1, batch_norm},
    {"BatchNormGrad", "ffffff", 3, batch_norm_grad},
    {"RowNorm", "ffo", 1, row_norm},
    {"RowNormGrad", "fff", 3, row_norm_grad},

    {"Attention", "fffof", 1, attention},
    {"AttentionGrad", "fffoff", 3, attention_grad},
    {"Rotary", "fff", 1, rotary},

    {"ClampGrad", "ff", 1, clamp_grad},
    {"Gelu", "f", 2, gelu},
    {"Swish", "fo", 1, swish},
    {"SwishGrad", "fof", 2, swish_grad},
    {"SoftmaxGrad", "ff", 1, softmax_grad},
    {"CrossEntropy", "fio", 4, cross_entropy},
    {"LinearCrossEntropy", "ffoio", 4, linear_cross_entropy},
    {0},
};
