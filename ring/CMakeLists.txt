shardq_folder(ring shardq_proto shardq_base PkgConfig::xxhash m)
