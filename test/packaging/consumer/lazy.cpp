#include <solder/solder.h>

#include <iostream>

int main() {
  const solder::Tensor x = solder::Tensor::from({1.0F, 2.0F, 3.0F}, {3});
  const float total = solder::sum(x * x, {0}).item<float>();
  std::cout << "the squares add up to " << total << "\n";
  return total == 14 ? 0 : 1;
}
