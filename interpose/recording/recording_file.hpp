#pragma once

#include "report/recording.hpp"

namespace deft::recording {

/// A new file in the folder that `deft report` named, mapped for good. Null if none is named, and after a
/// warning if it cannot be made.
report::Recording* create_recording();

}  // namespace deft::recording
