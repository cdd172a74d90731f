# Stands in for Deft's build when scripts/package.sh makes the wheel, which must hold the very binaries of the
# other packages.
cmake_minimum_required(VERSION 3.22)
project(deft_wheel NONE)
install(DIRECTORY ${INSTALLED_TREE}/ DESTINATION . USE_SOURCE_PERMISSIONS)
