#pragma once

/// Marks what the shared libraries export. Everything else in them is hidden.
#define SOLDER_API __attribute__((visibility("default")))
