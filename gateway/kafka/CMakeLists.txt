shardq_folder(kafka shardq_gateway PkgConfig::crypto PkgConfig::xxhash PkgConfig::isal
              PkgConfig::zlib PkgConfig::snappy PkgConfig::lz4 PkgConfig::zstd)
