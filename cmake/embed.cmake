# Run with -P: writes OUTPUT, a C file with the files of FOLDER as the table dashboard_files.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.*)
foreach(name ${names})
  file(READ ${FOLDER}/${name} hex HEX)
  file(SIZE ${FOLDER}/${name} size)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND rows "    {\"${name}\", \"${escaped}\", ${size}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"server/monitoring/dashboard.h\"\n\n"
     "const struct dashboard_file dashboard_files[] = {\n${rows}    {0},\n};\n")
