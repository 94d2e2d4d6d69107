#pragma once

// Solder's C++ API. It needs C++17, and throws solder::Error.

#include <solder/at.h>
#include <solder/compile.h>
#include <solder/device.h>
#include <solder/error.h>
#include <solder/files.h>
#include <solder/nn.h>
#include <solder/ops.h>
#include <solder/profile.h>
#include <solder/random.h>
#include <solder/scope.h>
#include <solder/settings.h>
#include <solder/tensor.h>
#include <solder/trace_builder.h>
