shardq_folder(broker shardq_proto shardq_base PkgConfig::xxhash PkgConfig::lmdb Threads::Threads)
