// fmt's out-of-line code, compiled once. Its packaged library is shared, which libdeft.so must not need, and
// header-only use triples the time that each source file takes to compile.
#include <fmt/format-inl.h>

#ifndef FMT_HEADER_ONLY
namespace fmt::detail {

template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template char decimal_point_impl(locale_ref);

}  // namespace fmt::detail
#endif
