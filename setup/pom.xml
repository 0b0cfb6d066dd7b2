<!-- Nextflow's jars, for machines without nextflow on PATH. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>multiome-bench</groupId>
  <artifactId>nextflow-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.nextflow</groupId>
      <artifactId>nextflow</artifactId>
      <version>25.04.4</version>
      <exclusions>
        <!-- Unpublished, and used only by plugins. -->
        <exclusion>
          <groupId>io.seqera</groupId>
          <artifactId>lib-trace</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- The only 25.04 release of nf-lang that resolves. -->
    <dependency>
      <groupId>io.nextflow</groupId>
      <artifactId>nf-lang</artifactId>
      <version>25.04.0</version>
    </dependency>
  </dependencies>
</project>
