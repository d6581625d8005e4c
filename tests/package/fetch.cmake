include(FetchContent)
FetchContent_Declare(tcgen05 GIT_REPOSITORY ${SDK_URL} GIT_TAG ${SDK_COMMIT} OVERRIDE_FIND_PACKAGE)
