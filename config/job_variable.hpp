#pragma once

namespace deft {

/// `deft run` sets it to a label for its command, which all descendants inherit.
inline constexpr const char* job_variable = "DEFT_JOB_ID";

}  // namespace deft
