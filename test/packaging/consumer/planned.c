#include <solder/runtime.h>

#include <stdio.h>

int main(int argc, char **argv) {
  _Alignas(16) float values[] = {0, 1, 2, 3}, total = 0;
  int64_t length = 3;
  const DLTensor input = {values + 1, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  const DLTensor output = {&total, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, NULL, NULL, 0};
  SolderPlan *plan = NULL;
  if (argc != 2 || solder_plan_load(argv[1], "cpu", &plan) != 0 ||
      solder_plan_run(plan, &input, 1, &output, 1, NULL) != 0) {
    fprintf(stderr, "%s\n", solder_plan_last_error());
    return 1;
  }
  solder_plan_destroy(plan);
  printf("the squares add up to %g\n", total);
  return total == 14 ? 0 : 1;
}
