#include "compiler/report/StandIns.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::report {

StandIns::StandIns(const runtime::Signature &signature, runtime::Views inputs,
                   runtime::Views outputs, runtime::Device &device, runtime::Stream stream)
    : device(device), stream(stream), original(signature), inputViews(inputs.begin(), inputs.end()),
      outputViews(signature.outputs.size()) {
  original.update(inputs, outputs, runtime::Operands::Use::describe);
  std::vector<Member> placed;
  for (size_t i = 0; i < inputViews.size(); ++i)
    if (original.inputs()[i].isPlaced)
      placed.push_back({&original.inputs()[i], &inputViews[i], /*isOutput=*/false});
  for (size_t i = 0; i < outputViews.size(); ++i) {
    const runtime::Operand &output = original.outputs()[i];
    outputViews[i] = {nullptr, signature.outputs[i].dtype, int(output.shape.size()),
                      output.shape.data(), output.strides.data()};
    const Member member = {&output, &outputViews[i], /*isOutput=*/true};
    if (output.isPlaced)
      placed.push_back(member);
    else if (output.elements > 0)
      relocate({&member, 1}, output.end());
  }

  std::ranges::sort(placed, {}, [](const Member &member) { return member.operand->begin(); });
  for (auto first = placed.begin(), next = first; first != placed.end(); first = next) {
    uint64_t end = first->operand->end();
    while (++next != placed.end() && next->operand->begin() < end)
      end = std::max(end, next->operand->end());
    if (std::ranges::any_of(first, next, &Member::isOutput))
      relocate({first, next}, end);
  }
}

StandIns::~StandIns() {
  try {
    device.synchronize(stream);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): a failed stream uses no memory.
  }
}

void StandIns::relocate(std::span<const Member> members, uint64_t end) {
  // Each tensor keeps its alignment.
  constexpr uint64_t kAlignment = 256;
  const uint64_t start = members.front().operand->begin() / kAlignment * kAlignment;
  memory.push_back(device.allocateLasting(end - start, /*zeroed=*/false));
  for (const auto &[operand, view, isOutput] : members) {
    char *data = static_cast<char *>(memory.back().get()) + (operand->address - start);
    if (!isOutput)
      copies.push_back({data + operand->low, static_cast<char *>(view->data) + operand->low,
                        size_t(operand->high - operand->low)});
    view->data = data;
  }
}

void StandIns::restore() const {
  for (const Copy &copy : copies)
    device.copy(copy.to, copy.from, copy.bytes, stream);
}

} // namespace solder::report
