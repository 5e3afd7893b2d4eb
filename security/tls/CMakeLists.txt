shardq_folder(tls PkgConfig::ssl PkgConfig::crypto)
