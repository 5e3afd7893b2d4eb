shardq_folder(gateway shardq_cluster shardq_client shardq_access shardq_proto shardq_base
              PkgConfig::crypto)
