# It links libsolder-runtime too, which must work beside a second copy of its code.
solder_test(jit-test
  SOURCES DiskCacheTest.cpp OptionsTest.cpp PartOfGpuTest.cpp ProgramTest.cpp RuntimeLibraryTest.cpp
          TunerTest.cpp
  LIBS solder_jit solder_trace solder-runtime)
