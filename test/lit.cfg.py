"""Settings for the tests of dialects and passes. CMake passes the folders as parameters."""

import os
import sys

import lit.formats

folders = lit_config.params

config.name = "solder"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = folders["scratch"]
config.environment["PATH"] = os.pathsep.join([folders["bin"], folders["llvm"], os.environ["PATH"]])
config.environment["SOLDER_OPTIONS"] = "verify"
# Cases that would be long in the expr dialect are written as traces, in sections of their file.
config.substitutions.append(("%import", "solder dump --stage=expr"))
config.substitutions.append(("%python", sys.executable))
config.substitutions.append(
    ("%fuse", "solder-opt --fold-views --merge-equal-tensors --form-fusions --cse")
)
