shardq_folder(json shardq_client shardq_proto shardq_base PkgConfig::crypto)
