shardq_folder(metadata shardq_base shardq_proto PkgConfig::event PkgConfig::curl PkgConfig::jansson
              PkgConfig::crypto PkgConfig::lmdb PkgConfig::xxhash Threads::Threads)
