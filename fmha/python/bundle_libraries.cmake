# Runs at installation. Copies the shared libraries that `binaries` need into lib/bundled, except
# the C and C++ runtimes, CUDA's libraries and our own.

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${binaries} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|cuda|cudart|fmha)\\.so")

set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/bundled)
file(MAKE_DIRECTORY ${folder})
foreach(library ${libraries})
  # install() would keep the link by which a library is known, and a wheel cannot hold links.
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${folder}/${name})
endforeach()
