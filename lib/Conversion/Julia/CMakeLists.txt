mlir_ad_sources(
  AddressSpaces.cpp
  Calls.cpp
  Exceptions.cpp
  Finish.cpp
  Import.cpp
  Roots.cpp
  StackObjects.cpp)
