solder_test(runtime-test
  SOURCES Allocations.cpp CudaTest.cpp DeviceTest.cpp DispatcherTest.cpp MatchingTest.cpp
          PlanFileTest.cpp ReplaysTest.cpp
  LIBS solder_runtime solder_cuda ${CMAKE_DL_LIBS})

solder_add_subfolders()
