// Images lie with their channels last: [batch, height, width, channels]. Each operator's comment
// names its inputs and outputs.
#include "activation.h"
#include "conv.h"
#include "depthwise.h"
#include "linear.h"
#include "matmul.h"
#include "norm.h"
#include "pool.h"

static const operator_entry operators[] = {
    {"Linear", "ffo", 1, linear},
    {"LinearAdd", "ffof", 1, linear_add},
    {"LinearMul", "ffof", 1, linear_mul},
    {"LinearGelu", "ffo", 2, linear_gelu},
    {"MatMul", "ffo", 1, matmul},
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
    {"LayerNormGrad", "fffff", 3, layer_norm_grad},

    {"ClampGrad", "ff", 1, clamp_grad},
    {"Gelu", "f", 2, gelu},
    {"SoftmaxGrad", "ff", 1, softmax_grad},
    {0},
};
