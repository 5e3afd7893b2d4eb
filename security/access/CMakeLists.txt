shardq_folder(access shardq_proto shardq_base PkgConfig::crypto)
